---
namespace: lockstep
name: kubeadm
version: 0.2.0
readme: README.md
authors:
  - The Lockstep maintainers
description: "Feature gates and kernel settings for kubeadm clusters: checked, applied and proved"
license:
  - Apache-2.0
tags: [infrastructure, linux, kubernetes, kubeadm, sysctl]
build_ignore:
  - ".*"
  - benchmarks
  - build
  - dist
  - lockstep_kubeadm
  - molecule
  # All of tests/ but sanity.
  - tests/[!s]*
  - tests/s[!a]*
  - tools
  - Makefile
  - conftest.py
  - pyproject.toml
  - uv.lock
  - "*__pycache__"

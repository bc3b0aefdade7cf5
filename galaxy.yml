---
namespace: lockstep
name: kubeadm
version: 0.1.0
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
  - molecule
  - tests
  - tools
  - Makefile
  - uv.lock
  - "*__pycache__"

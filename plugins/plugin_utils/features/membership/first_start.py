"""The step that rehearses a new cluster's settings, just before kubeadm init."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from ....module_utils.features.membership.first_start import RehearseFirstStart
from ....module_utils.findings import refuse_errors
from ....module_utils.kube import configmaps
from ....module_utils.observe.installed import KUBECONFIGS
from ....module_utils.observe.survey import GenerateFiles, Survey
from ...cluster import named, reading, settings
from ...cluster.model import Member
from ...cluster.site import Site
from ...cluster.surveys import Surveys
from ...engine.plan import Guard, Step
from ...engine.run import Run
from ...model.config import API_SERVER, INIT, KUBE_PROXY, KUBELET, Config
from ...render import pki, yaml_out
from ...render.kubeadm import CONFIG_FILE
from ...rolling import jobs
from ...rules.setting import patched


def _has_settings(config: Config, component: str) -> bool:
    """Lockstep gives every kubelet its cgroup driver."""
    fields = set(config.get(component, default={})) - {"cgroupDriver"}
    return bool(config.args(component) or config.gates(component) or fields or patched(config))


def _stand_ins(folder: str) -> dict[str, str]:
    """One throwaway key and its certificate, and a kubeconfig that leads nowhere."""
    # Only a new cluster needs these, and they are slow to load.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=rehearsal")
    now = datetime.now(UTC)
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem).decode()
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    ).decode()
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "none",
        "contexts": [{"name": "none", "context": {"cluster": "none", "user": "none"}}],
        "clusters": [{"name": "none", "cluster": {"server": "https://127.0.0.1:6443"}}],
        "users": [{"name": "none", "user": {"token": "none"}}],
    }
    pairs = {
        path: private if path.endswith(".key") else certificate
        for path in named.made_by_kubeadm(folder)
    }
    return pairs | dict.fromkeys(KUBECONFIGS, yaml_out.dump(kubeconfig))


def _image(manifest: str) -> str:
    return str(settings.container(settings.load(manifest)).get("image", ""))


@dataclass
class RehearseInit(Step):
    """kubeadm makes the components' files in a scratch folder, and each binary judges its own.

    What cannot be rehearsed is left to init, which is taken back if a component keeps exiting.
    """

    guard = Guard.OFFLINE
    member: Member = field(repr=False)
    components: list[str]
    generate: GenerateFiles = field(repr=False)

    def _request(self, made: Survey) -> RehearseFirstStart:
        config = self.member.host.configs[INIT]
        view = reading.of_new_node(self.member)
        trials: dict[str, Mapping[str, object]] = {}
        images = {}
        for component in self.components:
            text = None
            flags = []
            if component == KUBELET:
                text = made.wanted[KUBELET]
                given = config.args(KUBELET).items()
                flags = [f"--{flag}={value}" for flag, values in given for value in values]
            elif component == KUBE_PROXY:
                text = made.shared[configmaps.PROXY]
                server = _image(made.wanted[API_SERVER])
                images[component] = server.replace(f"/{API_SERVER}:", f"/{KUBE_PROXY}:")
            else:
                flags = jobs.expanded_flags(made.wanted[component])
                images[component] = _image(made.wanted[component])
            trials |= jobs.trial(component, text, flags, view)
        pulls = "preflight" not in config.items(INIT, "skipPhases")
        stand_ins = _stand_ins(pki.folder(self.member.host))
        return RehearseFirstStart(trials, images, stand_ins, CONFIG_FILE if pulls else "")

    def perform(self, run: Run) -> None:
        host = self.member.host.name
        made = run.ask(host, self.generate)
        if not made.error:
            verdicts = run.ask(host, self._request(made))
            refuse_errors(jobs.judge({host: verdicts}), "kubeadm init has not run.")


def steps(site: Site) -> list[Step]:
    """Nothing for a cluster that has kubeadm's defaults."""
    member = site.as_member(site.layout.leader)
    config = member.host.configs[INIT]
    candidates = [*member.with_files, *([KUBE_PROXY] if KUBE_PROXY in config.components else [])]
    components = [component for component in candidates if _has_settings(config, component)]
    if not components:
        return []
    generate = Surveys(site).of(member)
    generate = replace(
        generate,
        components=[name for name in member.with_files if name in (*components, API_SERVER)],
        base="",
        shared=generate.shared if KUBE_PROXY in components else "",
    )
    return [RehearseInit(member, components, generate)]

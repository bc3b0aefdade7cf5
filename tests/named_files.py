"""Valid files of each kind that a flag names, and seeded changes to them.

The changes know nothing of lint's rules: they walk the document, and take values from common slips.
"""

import base64
import copy
import random

import yaml

CONFIG = "apiserver.config.k8s.io"
FLAGS = {
    "audit": "audit-policy-file",
    "encryption": "encryption-provider-config",
    "admission": "admission-control-config-file",
    "authentication": "authentication-config",
    "authorization": "authorization-config",
    "scheduler": "config",
}


def key(size):
    return base64.b64encode(bytes(range(40, 40 + size))).decode()


AUDIT = """
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - {level: None, users: ["system:kube-proxy"], verbs: [watch], resources: [{group: "", resources: [endpoints]}]}
  - {level: None, userGroups: ["system:authenticated"], nonResourceURLs: ["/api*", /version]}
  - level: Request
    namespaces: [kube-system]
    resources: [{group: apps, resources: [deployments/scale], resourceNames: [coredns]}]
  - {level: Metadata, omitStages: [ResponseStarted]}
"""
ENCRYPTION = f"""
apiVersion: {CONFIG}/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets, widgets.example.test]
    providers:
      - aescbc: {{keys: [{{name: one, secret: "{key(32)}"}}, {{name: two, secret: "{key(16)}"}}]}}
      - secretbox: {{keys: [{{name: three, secret: "{key(32)}"}}]}}
      - identity: {{}}
  - resources: [configmaps, "*.apps"]
    providers:
      - aesgcm: {{keys: [{{name: four, secret: "{key(24)}"}}]}}
      - kms: {{apiVersion: v2, name: vault, endpoint: "unix://FOLDER/kms.sock", timeout: 20ms}}
"""
ADMISSION = f"""
apiVersion: {CONFIG}/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {{enforce: baseline, enforce-version: latest, warn: restricted, warn-version: v1.29, audit: privileged}}
      exemptions: {{usernames: [ops], namespaces: [kube-system, storage], runtimeClasses: [gvisor]}}
  - name: EventRateLimit
    configuration:
      apiVersion: eventratelimit.admission.k8s.io/v1alpha1
      kind: Configuration
      limits: [{{type: Server, qps: 50, burst: 100}}, {{type: Namespace, qps: 10, burst: 20, cacheSize: 500}}]
  - name: ResourceQuota
    configuration:
      apiVersion: {CONFIG}/v1
      kind: ResourceQuotaConfiguration
      limitedResources: [{{resource: pods, matchContains: [cpu]}}]
  - name: ValidatingAdmissionWebhook
    configuration: {{apiVersion: {CONFIG}/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: FOLDER/client.conf}}
"""
AUTHENTICATION = f"""
apiVersion: {CONFIG}/VERSION
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://id.example.test/realms/ops
      discoveryURL: https://inside.example.test/.well-known/openid-configuration
      audiences: [kubernetes, dashboard]
      audienceMatchPolicy: MatchAny
    claimValidationRules:
      - {{claim: hd, requiredValue: example.test}}
      - {{expression: "claims.?email_verified.orValue(true) == true", message: not verified}}
    claimMappings:
      username: {{expression: claims.email}}
      groups: {{expression: "claims.roles.split(',')"}}
      uid: {{claim: sub}}
      extra: [{{key: example.test/tenant, valueExpression: claims.tenant}}]
    userValidationRules: [{{expression: "user.groups.all(g, !g.startsWith('system:'))", message: reserved}}]
  - issuer: {{url: "https://other.example.test:8443", audiences: [kubernetes]}}
    claimMappings:
      username: {{claim: sub, prefix: "other:"}}
      groups: {{claim: groups, prefix: ""}}
anonymous: {{enabled: true, conditions: [{{path: /livez}}]}}
"""
AUTHENTICATION_1_29 = f"""
apiVersion: {CONFIG}/v1alpha1
kind: AuthenticationConfiguration
jwt:
  - issuer: {{url: "https://id.example.test", audiences: [kubernetes]}}
    claimValidationRules: [{{claim: hd, requiredValue: example.test}}]
    claimMappings: {{username: {{claim: sub, prefix: "id:"}}, groups: {{expression: claims.roles}}}}
"""
AUTHORIZATION = f"""
apiVersion: {CONFIG}/VERSION
kind: AuthorizationConfiguration
authorizers:
  - {{type: Node, name: node}}
  - type: Webhook
    name: policy.example.test
    webhook:
      timeout: 3s
      authorizedTTL: 5m
      unauthorizedTTL: 30s
      subjectAccessReviewVersion: v1
      matchConditionSubjectAccessReviewVersion: v1
      failurePolicy: NoOpinion
      connectionInfo: {{type: KubeConfigFile, kubeConfigFile: FOLDER/client.conf}}
      matchConditions:
        - expression: has(request.resourceAttributes)
        - expression: "!('system:nodes' in request.groups)"
  - {{type: RBAC, name: rbac}}
"""
SCHEDULER = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: FOLDER/client.conf, qps: 100, burst: 200}
leaderElection: {leaderElect: true, leaseDuration: 30s, renewDeadline: 20s, retryPeriod: 4s, resourceLock: leases}
parallelism: 8
percentageOfNodesToScore: 50
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 20
profiles:
  - schedulerName: default-scheduler
    plugins:
      score: {enabled: [{name: NodeResourcesFit, weight: 3}], disabled: [{name: ImageLocality}]}
    pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResourceGroups: [example.test]
          scoringStrategy:
            type: RequestedToCapacityRatio
            resources: [{name: cpu, weight: 2}]
            requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints:
            - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
      - {name: DefaultPreemption, args: {minCandidateNodesPercentage: 20, minCandidateNodesAbsolute: 0}}
  - schedulerName: batch
    plugins:
      multiPoint: {enabled: [{name: TaintToleration, weight: 2}], disabled: [{name: VolumeZone}]}
    pluginConfig:
      - {name: InterPodAffinity, args: {hardPodAffinityWeight: 5}}
      - {name: VolumeBinding, args: {bindTimeoutSeconds: 300}}
      - {name: NodeResourcesBalancedAllocation, args: {resources: [{name: memory, weight: 1}]}}
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [batch]}]}]
extenders:
  - urlPrefix: http://extender.example.test
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 1
    httpTimeout: 5s
    managedResources: [{name: example.test/gpu, ignoredByScheduler: true}]
"""
_TEXTS = ("", " ", "*", "x", "a b", "a/b", "a:b", "Other", "${NAME}", "true", "10", "/")
_NUMBERS = (-1, 0, 1, 2, 10, 11, 100, 101, 1.5, 2**31, "1")
_DURATIONS = ("0s", "-1s", "1s", "10s", "17s", "30s", "31s", "1h", "1d", "5", 5)
_VERSIONS = ("v1", "v1beta1", "v1beta3", "v1alpha1", "v2")
_PLUGINS = (
    "PrioritySort", "DefaultBinder", "NodeName", "NodePorts", "ImageLocality", "NodeResourcesFit",
    "SelectorSpread", "EBSLimits", "VolumeBinding", "DefaultPreemption", "PodSecurity", "*",
)  # fmt: skip
_EXPRESSIONS = (
    "true", "1", "'a'", "claims.sub", "claims.email", "claims.a = 'b'", "claims.a == 'b'", "claim.sub",
    "user.name == 'a'", "user.username != ''", "request.user == 'a'", "request.verb == 'get'",
    "claims.a and claims.b", "claims.groups.map(g, 'x:' + g)", "claims['a-b'] == r'\\d'",
    "has(claims.a) ? claims.a : \"b\"", "sets.contains([1, 2u], [0x1, 1.5e3])", "{'a': [1,]}.size() > -1",
)  # fmt: skip
# By a field's name, other values that people give it.
_SLIPS = {
    "kind": ("EncryptionConfig", "Policy", "Configuration", "WebhookAdmission", "ConfigMap"),
    "level": ("RequestResponse", "Response", "All"),
    "omitStages": ("Panic", "ResponseComplete", "RequestComplete"),
    "group": ("apps/v1", "v1", "rbac.authorization.k8s.io", "core"),
    "nonResourceURLs": ("/healthz*", "healthz", "/a/*/b", "/**"),
    "resources": ("*.*", "*.", "secrets", "events.events.k8s.io", "pods.*", "deployments.apps", "a.extensions"),
    "secret": (key(16), key(24), key(31), key(33), key(32) + "\n", key(32)[:-1], key(64), "!" * 44),
    "endpoint": ("FOLDER/kms.sock", "tcp://kms.example.test:1", "unix://FOLDER/other.sock"),
    "enforce": ("restricted", "restrictive", "strict"),
    "enforce-version": ("1.30", "v1.30", "v1.30.1", "v1.030", "v2.0", 1.3),
    "namespaces": ("kube-*", "a.b", "default"),
    "type": (
        "User", "SourceAndObject", "Cluster", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "InClusterConfig",
        "MostAllocated",
    ),
    "url": (
        "http://id.example.test", "id.example.test", "https://a.test?b=c", "https://u@a.test", "https://a.test#b",
        "https://a.test:x", "https://kubernetes.default.svc.cluster.local",
    ),
    "key": ("tenant", "k8s.io/a", "a.kubernetes.io/b", "Example.test/a", "a.test/b/c"),
    "expression": _EXPRESSIONS,
    "valueExpression": _EXPRESSIONS,
    "failurePolicy": ("Deny", "Ignore", "Fail"),
    "name": _PLUGINS,
    "operator": ("NotIn", "Exists", "Gt", "Equals"),
    "resourceLock": ("endpoints", "endpointsleases"),
    "defaultingType": ("System",),
}  # fmt: skip
# Fields that people add, by the name of the mapping or the list that they add them to.
_ADDITIONS = {
    "": {"metadata": {"name": "a"}, "healthzBindAddress": "0.0.0.0:10251", "enableProfiling": False},
    "rules": {"nonResourceURLs": ["/metrics"], "namespaces": ["a"], "resource": ["pods"]},
    "providers": {"identity": {}},
    "kms": {"cachesize": 100},
    "issuer": {"certificateAuthority": "/etc/ca.crt", "egressSelectorType": "direct"},
    "username": {"prefix": "", "claim": "sub", "expression": "claims.sub"},
    "claimValidationRules": {"message": "no", "requiredValue": "a", "claim": "b"},
    "authorizers": {"webhook": {}},
    "plugins": {
        "bind": {"disabled": [{"name": "*"}]},
        "queueSort": {"enabled": [{"name": "PrioritySort"}]},
        "filter": {"enabled": [{"name": "NodePorts"}]},
        "preFilter": {"disabled": [{"name": "*"}]},
    },
    "args": {"kind": "NodeResourcesFitArgs", "shape": [{"utilization": 0, "score": 0}]},
    "extenders": {"bindVerb": "bind", "tlsConfig": {"insecure": True}},
}  # fmt: skip


def valid(kind, minor, folder):
    """`folder` has a kubeconfig, client.conf."""
    text = globals()[kind.upper()]
    if kind == "authentication" and minor < (1, 30):
        text = AUTHENTICATION_1_29
    version = "v1beta1" if minor >= (1, 30) else "v1alpha1"
    document = yaml.safe_load(text.replace("FOLDER", str(folder)).replace("VERSION", version))
    if minor < (1, 32):
        document.pop("anonymous", None)
    return document


def _places(parent, name=""):
    """Each value's parent and key, with the name of the field that it is in."""
    for at in parent if isinstance(parent, dict) else range(len(parent)):
        own = at if isinstance(at, str) else name
        yield parent, at, own
        if isinstance(parent[at], dict | list):
            yield from _places(parent[at], own)


def _mistyped(text, chance):
    at = chance.randrange(len(text)) if text else 0
    slips = (text.lower(), text.upper(), text[:1].swapcase() + text[1:], text[:at] + text[at + 1 :])
    return chance.choice((*slips, f"{text}s", f"{text} "))


def _other_value(value, name, document, chance):
    if isinstance(value, bool):
        return chance.choice((not value, not value, "true", 1))
    if isinstance(value, int | float):
        return chance.choice(_NUMBERS)
    if not isinstance(value, str):
        first = value[0] if isinstance(value, list) and value else [value]
        return chance.choice(([], {}, "x", first))
    if value[:1].isdigit() and value[-1] in "sm":
        return chance.choice(_DURATIONS)
    others = [parent[at] for parent, at, own in _places(document) if own == name]
    versions = [f"{value.rpartition('/')[0]}/{v}".lstrip("/") for v in _VERSIONS]
    own = versions if name.endswith("Version") else _SLIPS.get(name, others)
    pools = (own, own, own, others, [_mistyped(value, chance)], _TEXTS, (1, True, [value]))
    return copy.deepcopy(chance.choice(chance.choice(pools)))


def _change(document, chance):
    parent, at, name = chance.choice(list(_places(document)))
    value = parent[at]
    way = chance.choice(("delete", "empty", "rename", "add", *["value"] * 5))
    if way == "delete":
        del parent[at]
    elif way == "empty":
        parent[at] = None
    elif way == "rename" and isinstance(parent, dict):
        parent[_mistyped(at, chance)] = parent.pop(at)
    elif way == "rename":
        parent.insert(chance.randrange(len(parent) + 1), copy.deepcopy(value))
    elif way == "add":
        mappings = [(document, ""), *((p[a], own) for p, a, own in _places(document))]
        target, name = chance.choice(
            [(m, n) for m, n in mappings if isinstance(m, dict) and n in _ADDITIONS]
        )
        at, addition = chance.choice(list(_ADDITIONS[name].items()))
        target[at] = copy.deepcopy(addition)
        return f"add {name}.{at}"
    # Whether a path leads to a file is not in the text, and the rehearsal's to say.
    elif name.lower() not in ("kubeconfig", "kubeconfigfile"):
        parent[at] = _other_value(value, name, document, chance)
        return f"{name}: {str(value)[:40]!r} -> {str(parent[at])[:70]!r}"
    return f"{way} {name}"


def changed(kind, minor, folder, seed, count):
    """`count` different texts, each with what was changed in it. One in six has two changes."""
    chance = random.Random(f"{seed} {kind} {minor}")
    original, found = valid(kind, minor, folder), {}
    while len(found) < count:
        document = copy.deepcopy(original)
        titles = [_change(document, chance) for _ in range(2 if chance.random() < 1 / 6 else 1)]
        if document != original:
            text = yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False)
            found.setdefault(text.replace("FOLDER", str(folder)), "; ".join(titles))
    return found

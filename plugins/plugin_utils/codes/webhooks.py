"""Findings about admission webhooks."""

from .code import Code

CODES = {
    "webhook-no-endpoints": Code(
        "The webhook's Service does not exist, or no pod behind it is ready. With failurePolicy Ignore, objects "
        "are admitted unchanged and nothing reports it; with Fail they are refused.",
        "Get the webhook's pods ready. If its operator is gone, delete the webhook's configuration.",
    ),
    "webhook-unreachable": Code(
        "The Service lacks the webhook's port, nothing serves TLS on the pod's port, or the API server cannot "
        "connect to the pod.",
        "Make the webhook's port, the Service's port and targetPort, and the server agree. Let the control plane "
        "through firewalls and network policies.",
    ),
    "webhook-ca": Code(
        "The API server does not trust the webhook: caBundle is missing or expired, or the serving certificate has "
        "expired, has another signer or lacks the name SERVICE.NAMESPACE.svc.",
        "Issue the certificate again, put its CA into caBundle, and restart the webhook's pods.",
    ),
    "webhook-proxy": Code(
        "The API server has HTTPS_PROXY, and NO_PROXY does not cover the webhook, so calls to it leave the cluster. "
        "kubeadm copies these variables from its own environment at every init, join and upgrade.",
        "Add .svc and the pod and service subnets to NO_PROXY in the API server's manifest, or remove the proxy.",
    ),
    "webhook-disabled": Code(
        "The API server's arguments switch off the admission plugin, or the API, that webhooks need. No webhook of "
        "that kind is called, whatever its failure policy.",
        "Take the plugin out of disable-admission-plugins, or the API out of runtime-config.",
    ),
    "webhook-failed": Code(
        "The API server's metrics count calls to the webhook that failed. The count begins when the API server "
        "starts, so the fault may be over; what was admitted in the meantime stays as it is.",
        "Try it with --probe. Then create the objects of that time again. The API server's log has each cause.",
    ),
    "webhook-not-matched": Code(
        "The API server does not send the probe's object to this webhook. A warning if its rules fit and a selector "
        "or a match condition excludes the object; a note if it is for other objects.",
        "Label the namespace or the object as the finding says, or widen the webhook.",
    ),
    "probe-refused": Code(
        "The API server would not create the probe's object: a webhook denied it or could not be called, the object "
        "is not valid, or you may not create it.",
        "Read the API server's answer in the finding.",
    ),
}

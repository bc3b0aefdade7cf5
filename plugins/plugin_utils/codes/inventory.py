"""Findings about an inventory's variables."""

from .code import Code

CODES = {
    "variable-unknown": Code(
        "A variable begins with lockstep_ and is none of Lockstep's, or is one of Lockstep's with a slip in that "
        "prefix. A misspelt one would be ignored silently.",
        "Correct the name, or give your own variables another prefix.",
    ),
    "variable-form": Code(
        "A line among Lockstep's variables is not what it looks like, usually after pasting: it has a no-break "
        "space or another invisible or look-alike character, or an entry has lost its indentation. Ansible would "
        "read it as something else, and the setting would be lost.",
        "Type the line again with plain spaces, or indent it. Put a text in quotes if such a character is meant.",
    ),
    "variable-invalid": Code(
        "A variable has a value of the wrong kind. YAML reads a bare 1.30 as a number, and off or no as false.",
        "Write what the finding asks for; quotes keep text as text.",
        allowable=False,
    ),
    "variable-foreign": Code(
        "A node has a variable of kubespray's. Lockstep uses the same groups, but ignores the variable, so the "
        "cluster would not have that setting.",
        "Set the variable that the finding names, or convert them all with `lockstep import --kubespray`.",
    ),
    "variable-unread": Code(
        "A lockstep_* variable is in group_vars or host_vars beside a playbook that imports Lockstep's. Ansible "
        "does not read those for an imported play, so the run would go on without the setting.",
        "Move the file into the inventory's group_vars or host_vars.",
        allowable=False,
    ),
    "host-connection": Code(
        "Several nodes have the local connection, as under ansible-pull or -c local. Each of them would be this "
        "machine, and what is read here would be taken for theirs.",
        "Run the playbook from a controller that reaches the nodes by SSH.",
        allowable=False,
    ),
    "variable-conflict": Code(
        "Two variables say different things, or one that holds for the whole cluster differs between hosts.",
        "Keep one of the two places that the finding names.",
        allowable=False,
    ),
}

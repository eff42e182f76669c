from agentkit import create_tools


def use(index, name, options=None, **arguments):
    """Call one tool as a model would, and return its message."""
    (tool,) = create_tools(index, names=[name], **options or {})
    return tool.invoke({"type": "tool_call", "id": "1", "name": name, "args": arguments})

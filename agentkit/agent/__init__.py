"""The loop, its budget, citation checks and the search sub-agent."""

from typing import TYPE_CHECKING

from agentkit.common.exports import export_lazily

if TYPE_CHECKING:
    from agentkit.agent.agent import Agent as Agent
    from agentkit.agent.agent import search_agent_tool as search_agent_tool
    from agentkit.agent.checking.citations import check_citations as check_citations
    from agentkit.agent.images import reads_images as reads_images
    from agentkit.agent.models import load_chat_model as load_chat_model
    from agentkit.agent.verification import verify_answer as verify_answer
    from agentkit.agent.web_page import answer_html as answer_html

# Each is imported on first use, so that quoting and `verify` do without LangChain.
_EXPORTS = {
    "Agent": "agent",
    "answer_html": "web_page",
    "check_citations": "checking.citations",
    "load_chat_model": "models",
    "reads_images": "images",
    "search_agent_tool": "agent",
    "verify_answer": "verification",
}
export_lazily(__name__, _EXPORTS)

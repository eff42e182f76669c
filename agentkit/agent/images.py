"""Where a provider accepts a tool's images, and what they cost."""

import base64
import io
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from PIL import Image, ImageDraw

from agentkit.agent.failures import status_of
from agentkit.agent.models import profile_of
from agentkit.display.jpeg import MAX_IMAGE_PIXELS, small_jpeg

# "tool": inside the tool's message. "user": in a user message after the tools' messages.
# "bridged": the same, after a short assistant message, for servers that insist on one.
Placement = Literal["tool", "user", "bridged", "none"]

_PIXELS_PER_TOKEN = 750


@dataclass(frozen=True, slots=True)
class ImageBlock:
    """An image content block, and its size."""

    block: dict[str, Any]
    pixels: int

    @property
    def tokens(self) -> int:
        return self.pixels // _PIXELS_PER_TOKEN


def images_in(message: BaseMessage) -> list[ImageBlock]:
    return [ImageBlock(block, _pixels(block)) for block in _image_blocks(message)]


def _image_blocks(message: BaseMessage) -> list[dict[str, Any]]:
    return [dict(block) for block in message.content_blocks if block["type"] == "image"]


def _pixels(block: dict[str, Any]) -> int:
    if "base64" not in block:
        return MAX_IMAGE_PIXELS
    with Image.open(io.BytesIO(base64.b64decode(block["base64"]))) as image:
        return image.width * image.height


def choose_placement(model: BaseChatModel) -> Placement:
    """Images go only to a model that is known to read them."""
    if not profile_of(model).get("image_inputs"):
        return "none"
    # The endpoint decides this: OpenAI's chat completions take only text from a tool.
    if "anthropic" in model._llm_type:
        return "tool"
    return "bridged" if "mistral" in model._llm_type else "user"


def place_images(messages: Sequence[BaseMessage], placement: Placement) -> list[BaseMessage]:
    """The messages, with the images of tool results where `placement` wants them."""
    placed: list[BaseMessage] = []
    moved: list[Any] = []
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        images = _image_blocks(message) if isinstance(message, ToolMessage) else []
        if not images or placement == "tool":
            placed.append(message)
        else:
            placed.append(message.model_copy(update={"content": str(message.text)}))
            # The result's first line names its document and page.
            source = message.text.partition("\n")[0][:300]
            moved += [{"type": "text", "text": f"Images of the result: {source}"}, *images]
        if moved and placement != "none" and not isinstance(following, ToolMessage):
            if placement == "bridged":
                placed.append(AIMessage("Show me the images."))
            placed.append(HumanMessage(moved))
            moved = []
    return placed


def reads_images(model: BaseChatModel, placement: Placement) -> bool:
    """Check that a model can read a number from an image. It costs one or two calls.

    Some endpoints accept an image that the model never sees. One that refuses it raises.

    Args:
        model: The chat model.
        placement: Where a tool's image is put, as in `Agent(images=...)`.

    Returns:
        Whether the reply holds the number.
    """
    number = str(100_000 + secrets.randbelow(900_000))
    image = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(image).text((40, 20), number, fill="black", font_size=100)
    tool = {
        "name": "view_page",
        "description": "Show the page.",
        "parameters": {"type": "object", "properties": {}},
    }
    block = {"type": "image", "base64": small_jpeg(image), "mime_type": "image/jpeg"}
    messages = [
        HumanMessage("View the page once, and reply with the number on it."),
        AIMessage("", tool_calls=[{"name": "view_page", "args": {}, "id": "t00000000"}]),
        ToolMessage(
            [{"type": "text", "text": "Page 1"}, block], tool_call_id="t00000000", name="view_page"
        ),
    ]
    try:
        reply = model.bind_tools([tool]).invoke(place_images(messages, placement))
    except Exception as error:  # each provider's client has errors of its own
        if placement in ("tool", "none") or status_of(error) not in (400, 422, 500):
            raise
        # Many vision models' chat templates have no tool calls. The agent's prompted calls send
        # results as the user's, like this.
        question = {"type": "text", "text": "Which number is in this image?"}
        reply = model.invoke([HumanMessage([block, question])])
    return number in "".join(filter(str.isdigit, reply.text))

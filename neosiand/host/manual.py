"""The manual that ships in the wheel. A page opens with its title, then a paragraph that sums it up."""

import os

import neosiand
from neosiand.protocol.errors import Refusal

FOLDER = os.path.join(os.path.dirname(neosiand.__file__), "docs")


def topics() -> list[str]:
    return sorted(name.removesuffix(".md") for name in os.listdir(FOLDER) if name.endswith(".md"))


def page(topic: str) -> dict[str, str]:
    if (name := topic.lower().removesuffix(".md")) not in topics():
        raise Refusal("not_found", f"no topic {topic[:80]!r}", f"the topics are {', '.join(topics())}")
    with open(f"{FOLDER}/{name}.md", encoding="utf-8") as file:
        body = file.read()
    title, summary, *_ = [*body.split("\n\n", 2), ""]
    return {"topic": name, "title": title.lstrip("# ").strip(), "summary": " ".join(summary.split()), "body": body}


def contents() -> list[dict[str, str]]:
    return [{key: text for key, text in page(topic).items() if key != "body"} for topic in topics()]

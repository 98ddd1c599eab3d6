"""Results and usage, in words."""

from decimal import Decimal

from app.cli.output import Json, counted, exactly


def result_text(result: Json | None) -> str:
    content = (result or {}).get("content")
    blocks = [_block(block) for block in content] if isinstance(content, list) else []
    if not any(blocks) and (structured := (result or {}).get("structuredContent")) is not None:
        return exactly(structured, indent=2)
    return "\n".join(blocks)


def cost(usage: Json) -> str:
    if usage["cost_usd"] is None:
        return "unknown" if usage["model_requests"] or usage["unpriced_requests"] else "none"
    amount = Decimal(usage["cost_usd"])
    known = f"${amount:,.2f}" if amount == round(amount, 2) else f"${amount:,f}"
    unpriced = usage["unpriced_requests"]
    return (
        ("about " if usage["estimated"] else "")
        + known
        + (f" + unknown ({counted(unpriced, 'unpriced request')})" if unpriced else "")
    )


def usage_line(usage: Json) -> str:
    tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
    for kind, verb in (("read", "read from"), ("write", "written to")):
        if count := usage[f"cache_{kind}_tokens"]:
            tokens += f", {count:,} {verb} cache"
    requests, calls = counted(usage["model_requests"], "model request"), counted(usage["tool_calls"], "tool call")
    return f"{requests} · {calls} · {tokens} · cost {cost(usage)}"


def _block(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": uri}:
            return f"[link: {uri}]"
        case {"type": kind, **rest}:
            return f"[{rest.get('mimeType') or kind}: --json shows it]"
    return exactly(block)

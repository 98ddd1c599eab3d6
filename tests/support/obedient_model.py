"""A model that makes the calls listed in the user's message, so that it needs no script across restarts."""

import json

from tests.providers import Call, Say


def orders(*calls):
    """A run's input. Each call is `(alias, arguments)`."""
    return json.dumps(calls)


def obey(request):
    """For `model.respond`. Makes the next call, and after the last one answers with its result."""
    start = max(i for i, message in enumerate(request.messages) if message.role == "user" and "[" in message.text)
    text = request.messages[start].text
    calls = json.loads(text[text.index("[") :])
    results = [message.text for message in request.messages[start:] if message.role == "tool"]
    if len(results) < len(calls):
        return Call(*calls[len(results)])
    return Say(results[-1] if results else "Nothing to do.")

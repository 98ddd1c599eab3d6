"""openapi-core reads the same document, and must accept each request that is built from generated arguments."""

import json
import random
from pathlib import Path

import pytest
import yaml
from openapi_core import Config, OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
from openapi_core.validation.request.exceptions import InvalidRequestBody
from werkzeug.test import EnvironBuilder

from app.openapi.document import read_document
from app.openapi.requests import build_request
from tests.interop.processes import NODE_MODULES, installed
from tests.openapi.random_arguments import valid_arguments

SHOP = Path(__file__).with_name("shop.yaml")
EXAMPLES = NODE_MODULES / "@readme/oas-examples"
BASE_URL = "http://api.test"


def validator_for(path):
    """Without servers and security, which are the transport's part."""
    document = yaml.safe_load(path.read_text()) | {"servers": [{"url": BASE_URL}], "security": []}
    for item in document["paths"].values():
        for holder in (item, *(each for each in item.values() if isinstance(each, dict))):
            holder.pop("security", None)
            holder.pop("servers", None)
    readers = {"application/merge-patch+json": json.loads}
    return OpenAPI.from_dict(document, Config(spec_validator_cls=None, extra_media_type_deserializers=readers))


def as_received(request):
    path = request.path.replace("%2F", "_")  # WSGI decodes a slash before anything can route on it.
    built = EnvironBuilder(path, BASE_URL, request.query, request.method, headers=request.headers, data=request.body)
    return WerkzeugOpenAPIRequest(built.get_request())


def generated_calls(path, count):
    api, rng = read_document(path.read_bytes()), random.Random(1)
    assert api.operations
    assert api.set_aside == []
    for operation in api.operations:
        generated = valid_arguments(rng, operation.input_schema, count)
        assert len(generated) == count, operation.name
        yield from ((operation, arguments) for arguments in generated)


def test_the_validator_reads_back_the_arguments_that_were_given():
    validator = validator_for(SHOP)
    for operation, arguments in generated_calls(SHOP, 25):
        read = validator.unmarshal_request(as_received(build_request(operation, arguments)))
        assert list(read.errors) == [], arguments
        for each in operation.parameters:
            value = getattr(read.parameters, each.location).get(each.name)
            assert (str(value) if each.argument == "id" else value) == arguments.get(each.argument)
        if operation.name in ("createRefund", "changeLines"):
            assert read.body == arguments.get("body")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("3.0/yaml/petstore.yaml", "3.0/json/petstore.json"),
        ("2.0/yaml/petstore-expanded.yaml", "3.0/json/petstore-expanded.json"),
        ("3.0/yaml/circular-request-bodies.yaml", "3.0/json/circular-request-bodies.json"),
        ("3.0/yaml/uspto.yaml", "3.0/json/uspto.json"),
        ("3.1/yaml/train-travel.yaml", "3.1/json/train-travel.json"),
    ],
)
def test_the_validator_accepts_requests_to_other_peoples_apis(ours, theirs):
    validator = validator_for(Path(installed(EXAMPLES / theirs)))
    for operation, arguments in generated_calls(EXAMPLES / ours, 3):
        validator.validate_request(as_received(build_request(operation, arguments)))


def test_the_validator_refuses_a_wrong_request():
    create = next(each for each in read_document(SHOP.read_bytes()).operations if each.name == "createOrder")
    with pytest.raises(InvalidRequestBody):
        validator_for(SHOP).validate_request(as_received(build_request(create, {"body": {"lines": [{"count": 0}]}})))

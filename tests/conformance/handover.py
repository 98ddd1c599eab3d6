"""The command that the suite starts for each scenario. It hands the scenario to the test, and waits for the end."""

import json
import os
import socket
import sys

port, url = sys.argv[1:]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
scenario = {"name": os.environ["MCP_CONFORMANCE_SCENARIO"], "url": url, "context": context}
with socket.create_connection(("127.0.0.1", int(port))) as test:
    test.sendall(json.dumps(scenario).encode() + b"\n")
    test.recv(1)

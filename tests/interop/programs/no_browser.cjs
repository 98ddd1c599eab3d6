// Preload with `node -r`. mcp-remote cannot be told not to open a browser, so what it would start does nothing.
const childProcess = require("node:child_process");

const spawn = childProcess.spawn;
childProcess.spawn = () => spawn("true");
require("node:module").syncBuiltinESMExports();

// Preload with `node -r`. Keeps every TCP listener on 127.0.0.1.
const net = require("node:net");

const HOST = "127.0.0.1";
const listen = net.Server.prototype.listen;

function onLoopback(args) {
  const [first] = args;
  if (first !== null && typeof first === "object") {
    return "port" in first ? [{ ...first, host: HOST }, ...args.slice(1)] : args;
  }
  const isSocketPath = typeof first === "string" && Number.isNaN(Number(first));
  if (isSocketPath) return args;
  const port = typeof first === "function" ? 0 : Number(first ?? 0);
  return [{ port, host: HOST }, ...args.filter((arg) => typeof arg === "function")];
}

net.Server.prototype.listen = function (...args) {
  // Lets a test pass port 0 and learn the port, so that parallel tests never race for one.
  if (process.env.ANNOUNCE_LISTENERS) {
    this.once("listening", () => {
      const { address, port } = this.address();
      if (port) console.error(`ready at http://${address}:${port}`);
    });
  }
  return listen.apply(this, onLoopback(args));
};

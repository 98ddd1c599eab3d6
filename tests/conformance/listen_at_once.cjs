// Preload after loopback.cjs. The suite reads a listener's port straight after `listen(0)`, but given a host,
// even a literal one, Node binds only once `dns.lookup` has answered. So inside `listen` it answers at once.
const dns = require("node:dns");
const net = require("node:net");

const { lookup } = dns;
const { listen } = net.Server.prototype;

function atOnce(address, ...rest) {
  const answer = rest.pop();
  if (rest[0]?.all) answer(null, [{ address, family: 4 }]);
  else answer(null, address, 4);
}

net.Server.prototype.listen = function (...args) {
  dns.lookup = atOnce;
  try {
    return listen.apply(this, args);
  } finally {
    dns.lookup = lookup;
  }
};

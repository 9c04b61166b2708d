// Uses npm's etcd3 as its manual does, and prints the name of each part that works.
"use strict";

const assert = require("node:assert/strict");
const { on, once } = require("node:events");
const { Etcd3, EtcdLockFailedError } = require("etcd3");

const client = new Etcd3({ hosts: process.argv[2] });

async function keys() {
  const bytes = Buffer.from([0, 255, 0]);
  const space = client.namespace("/keys/");
  await space.put("a").value("1");
  await space.put("b").value("2");
  await client.put(bytes).value(bytes);
  assert.deepEqual(await space.getAll().strings(), { a: "1", b: "2" });
  assert.deepEqual(await space.getAll().sort("Key", "Descend").limit(1).keys(), ["b"]);
  assert.deepEqual(await client.get(bytes).buffer(), bytes);
  assert.equal((await space.delete().all()).deleted, "2");
}

async function watches() {
  const { header } = await client.put("/watched/a").value("1");
  const watcher = client.watch().prefix("/watched/").startRevision(header.revision);
  const responses = on(watcher.withPreviousKV().watcher(), "data");
  const seen = [];
  await client.put("/watched/a").value("2");
  await client.delete().key("/watched/a");
  for await (const [response] of responses) {
    seen.push(...response.events.map((e) => `${e.type} ${e.kv.value} ${e.prev_kv?.value}`));
    if (seen.length >= 3) break;
  }
  assert.deepEqual(seen, ["Put 1 undefined", "Put 2 1", "Delete  2"]);
}

async function leases() {
  const lease = client.lease(5);
  await lease.put("/leased").value("here");
  await once(lease, "keepaliveSucceeded");
  assert.equal(await client.get("/leased").string(), "here");
  await lease.revoke();
  assert.equal(await client.get("/leased").string(), null);
}

async function locks() {
  const lock = await client.lock("/lock").acquire();
  await assert.rejects(client.lock("/lock").acquire(), EtcdLockFailedError);
  await lock.release();
  assert.equal(await client.lock("/lock").do(() => "held"), "held");
}

async function transactions() {
  const increment = () =>
    client.stm({ retries: 100 }).transact(async (tx) => {
      await tx.put("/counter").value((await tx.get("/counter").number()) + 1);
    });
  await Promise.all(Array.from({ length: 10 }, increment));
  assert.equal(await client.get("/counter").number(), 10);
}

async function elections() {
  const election = client.election("chair");
  const first = election.campaign("first");
  await once(first, "elected");
  const second = election.campaign("second");
  const elected = once(second, "elected");
  const observer = await election.observe();
  assert.equal(observer.leader(), "first");
  await first.resign();
  await elected;
  while (observer.leader() !== "second") await once(observer, "change");
  await second.resign();
}

async function main() {
  for (const part of [keys, watches, leases, locks, transactions, elections]) {
    await part();
    console.log(part.name);
  }
  process.exit(0);
}

main();

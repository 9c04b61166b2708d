// Usage: node leader_election.js NAME CANDIDATE
//
// Waits to become the leader, then does fenced work once a second until it is deposed.
const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("pg");

const LOCK = "CALL etcdwatch.lock($1, $2, timeout => '3s', value => $3)";

async function campaign(client, name, me, signal) {
  const query = async (sql, ...values) => (await client.query(sql, values)).rows[0];

  await client.connect();
  const { lease } = await query("SELECT etcdwatch.lease_grant('10s') AS lease");
  try {
    let token = null;
    while (token === null) {
      signal.throwIfAborted();
      await query("SELECT etcdwatch.lease_renew($1)", lease);
      ({ token } = await query(LOCK, name, lease, me));
    }
    console.log("elected with token", token);

    for (;;) {
      await query("SELECT etcdwatch.lease_renew($1)", lease);
      // However long this process pauses, the work commits only if it still leads.
      const work = "SELECT etcdwatch.put($1, $2) WHERE etcdwatch.fence($3, $4)";
      await query(work, `${name}/work`, me, name, token);
      await sleep(1000, null, { signal });
    }
  } finally {
    await query("SELECT etcdwatch.lease_revoke($1)", lease).catch(() => {}); // or it runs out
  }
}

async function main(name, me) {
  const interrupt = new AbortController();
  process.once("SIGINT", () => interrupt.abort());

  while (!interrupt.signal.aborted) {
    const client = new Client({ keepAlive: true, keepAliveInitialDelayMillis: 15000 });
    client.on("error", () => {}); // the next query fails
    try {
      await campaign(client, name, me, interrupt.signal);
    } catch (error) {
      if (error.severity && !/^(WL003|WL004|08|53|57)/.test(error.code)) throw error;
      console.log("not leading:", error.message);
    } finally {
      await client.end();
    }
    await sleep(500);
  }
}

main(process.argv[2], process.argv[3]);

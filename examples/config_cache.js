// Usage: node config_cache.js PREFIX
//
// Keeps a Map equal to the keys under PREFIX, and prints it whenever it changes.
const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("pg");

async function follow(client, prefix, onChange) {
  const query = async (sql, ...values) => (await client.query(sql, values)).rows;

  // Listen first. A lost connection wakes the loop too, and fails its next query.
  let wake = () => {};
  client.on("notification", () => wake()).on("error", () => wake());
  await client.connect();
  await query("LISTEN etcdwatch");

  let [{ revision }] = await query("SELECT etcdwatch.revision()");
  const rows = await query("SELECT * FROM etcdwatch.range($1, $2)", prefix, revision);
  const config = new Map(rows.map((row) => [row.key, row.value]));
  onChange(config);

  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const events = await query("SELECT * FROM etcdwatch.watch($1, $2)", prefix, revision);
    const progress = events.pop();
    for (const { type, key, value } of events) {
      if (type === "put") config.set(key, value);
      else config.delete(key);
    }
    revision = progress.revision;
    if (events.length > 0) onChange(config);
    if (!progress.more) await woken;
  }
}

// Starts over after a lost connection or a compaction (WL001).
async function followForever(prefix, onChange) {
  for (;;) {
    const client = new Client({ keepAlive: true, keepAliveInitialDelayMillis: 15000 });
    try {
      await follow(client, prefix, onChange);
    } catch (error) {
      if (error.severity && !/^(WL001|08|53|57)/.test(error.code)) throw error;
      console.error("reloading:", error.message);
    } finally {
      await client.end();
    }
    await sleep(100 + 900 * Math.random());
  }
}

followForever(process.argv[2], (config) =>
  console.log(JSON.stringify(Object.fromEntries(config))),
);

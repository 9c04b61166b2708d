// Usage: node config_cache.js PREFIX
//
// Keeps a Map equal to the keys under PREFIX, and prints it whenever it changes.
const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("pg");

// All of a role's caches of one prefix share a channel.
const SUBSCRIBE = `
  SELECT channel, etcdwatch.subscribe(channel, $1)
  FROM concat('cache_', md5(current_user || ' ' || $1)) AS channel`;
const PAGE = `
  SELECT key, value FROM etcdwatch.range($1, at_revision => $2, after_key => $3,
                                         max_rows => 1000, max_bytes => 1000000)`;
const WATCH = `
  SELECT revision, key, value, more
  FROM etcdwatch.watch($1, $2, after_key => $3, split => true)`;

// A quiet prefix gets no notification, but its cursor must stay ahead of compaction.
const QUIET_MS = 60000;

async function load(query, prefix, revision) {
  const config = new Map();
  for (let lastKey = null; ; ) {
    const page = await query(PAGE, prefix, revision, lastKey);
    if (page.length === 0) return config;
    for (const { key, value } of page) config.set(key, value);
    lastKey = page.at(-1).key;
  }
}

async function follow(client, prefix, onChange) {
  const query = async (sql, ...values) => (await client.query(sql, values)).rows;

  // Listen first. A lost connection wakes the loop too, and fails its next query.
  let wake = () => {};
  client.on("notification", () => wake()).on("error", () => wake());
  const timer = setInterval(() => wake(), QUIET_MS).unref();
  client.on("end", () => clearInterval(timer));
  await client.connect();
  const [{ channel }] = await query(SUBSCRIBE, prefix);
  await query(`LISTEN ${client.escapeIdentifier(channel)}`);

  let [progress] = await query("SELECT etcdwatch.revision(), NULL AS key");
  const config = await load(query, prefix, progress.revision);
  onChange(config);

  // A migration can change every row in one revision, which comes in parts.
  const pending = [];
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const events = await query(WATCH, prefix, progress.revision, progress.key);
    progress = events.pop();
    for (const event of events) pending.push(event);
    if (pending.length > 0 && progress.key === null) {
      for (const { key, value } of pending.splice(0)) {
        if (value === null) config.delete(key);
        else config.set(key, value);
      }
      onChange(config);
    }
    if (!progress.more) await woken;
  }
}

// Starts over after a lost connection, or when its history is gone (WL001).
async function followForever(prefix, onChange) {
  const passing = new Set(["WL001", "08", "40", "53", "57"]);
  for (;;) {
    const client = new Client({ keepAlive: true, keepAliveInitialDelayMillis: 15000 });
    try {
      await follow(client, prefix, (config) => {
        // From now on a refusal may only last from untrack to the next track.
        passing.add("42501");
        onChange(config);
      });
    } catch (error) {
      const mayPass = [...passing].some((code) => error.code?.startsWith(code));
      if (error.severity && !mayPass) throw error;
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

// The tour of tour_test.go, with node-redis.
import { createRequire } from "node:module";
import { createClient, ErrorReply } from "redis";

const [host, port, password, db] = process.argv.slice(2);
const client = createClient({ url: password ? `redis://:${password}@${host}:${port}/${db}` : `redis://${host}:${port}` });
await client.connect();

const seen = { version: createRequire(import.meta.url)("redis/package.json").version };
seen.miss = await client.get("stock:1");
seen.hit = await client.get("stock:1");
seen.missing = await client.get("stock:99");

await client.set("stock:1", 20);
seen.counted = await client.decrBy("stock:1", 3);
seen.fieldsAdded = await client.hSet("product:1", "name", "Lámpara");
seen.fieldCounted = await client.hIncrBy("product:1", "stock", 1);
seen.product = await client.hGetAll("product:1");

await client.set("greeting", "hello");
await client.hSet("session", "user", "ann");
seen.visits = await client.incr("visits");
seen.session = await client.hGetAll("session");
seen.mixed = await client.mGet(["stock:1", "greeting"]);

try {
  await client.decr("stock:3");
} catch (error) {
  if (!(error instanceof ErrorReply)) throw error;
  seen.rejected = error.message;
}

// Commands made in one tick are pipelined.
const replies = await Promise.all([
  client.set("stock:2", 7),
  client.decr("stock:2"),
  client.incr("visits"),
  client.hIncrBy("product:2", "stock", 2),
  client.hGet("product:2", "name"),
  client.get("stock:2"),
]);
seen.pipeline = replies.slice(1).map(String);

await client.close();
console.log(JSON.stringify(seen));

// The tour of tour_test.go, with ioredis.
import { createRequire } from "node:module";
import Redis, { ReplyError } from "ioredis";

const [host, port, password, db] = process.argv.slice(2);
const client = new Redis({ host, port: Number(port), password, db: Number(db) });
client.on("error", (error) => {
  throw error;
});

const seen = { version: createRequire(import.meta.url)("ioredis/package.json").version };
seen.miss = await client.get("stock:1");
seen.hit = await client.get("stock:1");
seen.missing = await client.get("stock:99");

await client.set("stock:1", 20);
seen.counted = await client.decrby("stock:1", 3);
seen.fieldsAdded = await client.hset("product:1", "name", "Lámpara");
seen.fieldCounted = await client.hincrby("product:1", "stock", 1);
seen.product = await client.hgetall("product:1");

await client.set("greeting", "hello");
await client.hset("session", "user", "ann");
seen.visits = await client.incr("visits");
seen.session = await client.hgetall("session");
seen.mixed = await client.mget("stock:1", "greeting");

try {
  await client.decr("stock:3");
} catch (error) {
  if (!(error instanceof ReplyError)) throw error;
  seen.rejected = error.message;
}

const replies = await client
  .pipeline()
  .set("stock:2", 7)
  .decr("stock:2")
  .incr("visits")
  .hincrby("product:2", "stock", 2)
  .hget("product:2", "name")
  .get("stock:2")
  .exec();
seen.pipeline = replies.slice(1).map(([error, value]) => String(error ?? value));

await client.quit();
console.log(JSON.stringify(seen));

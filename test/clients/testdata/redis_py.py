"""The tour of tour_test.go, with redis-py."""

import json
import sys

import redis

host, port, password, db = sys.argv[1:]
client = redis.Redis(host=host, port=int(port), password=password or None, db=int(db))


def decoded(fields: dict[bytes, bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in fields.items()}


seen = {"version": redis.__version__}
seen["miss"] = client.get("stock:1")
seen["hit"] = client.get("stock:1")
seen["missing"] = client.get("stock:99")

client.set("stock:1", 20)
seen["counted"] = client.decrby("stock:1", 3)
seen["fieldsAdded"] = client.hset("product:1", "name", "Lámpara")
seen["fieldCounted"] = client.hincrby("product:1", "stock", 1)
seen["product"] = decoded(client.hgetall("product:1"))

client.set("greeting", "hello")
client.hset("session", "user", "ann")
seen["visits"] = client.incr("visits")
seen["session"] = decoded(client.hgetall("session"))
seen["mixed"] = client.mget("stock:1", "greeting")

try:
    client.decr("stock:3")
except redis.ResponseError as error:
    seen["rejected"] = str(error)

pipe = client.pipeline(transaction=False)
pipe.set("stock:2", 7).decr("stock:2").incr("visits")
pipe.hincrby("product:2", "stock", 2).hget("product:2", "name").get("stock:2")
seen["pipeline"] = [str(reply) if isinstance(reply, int) else reply for reply in pipe.execute()[1:]]

print(json.dumps(seen, default=bytes.decode))

"""redis-py's default pipeline, without a mapped key and with one."""

import json
import sys

import redis

host, port, password, db = sys.argv[1:]
client = redis.Redis(host=host, port=int(port), password=password or None, db=int(db))


def outcome(pipe: redis.client.Pipeline) -> str:
    try:
        return str(pipe.execute())
    except redis.ResponseError as error:
        return str(error)


unmapped = outcome(client.pipeline().incr("visits").incr("visits"))
mapped = outcome(client.pipeline().decr("stock:1").incr("visits"))
print(json.dumps({"unmapped": unmapped, "mapped": mapped}))

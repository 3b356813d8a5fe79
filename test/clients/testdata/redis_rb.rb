# The tour of tour_test.go, with redis-rb.
require "json"
require "redis"

# Replies take this encoding, which otherwise depends on the locale.
Encoding.default_external = Encoding::UTF_8

host, port, password, db = ARGV
client = Redis.new(host: host, port: port.to_i, password: (password unless password.empty?), db: db.to_i)

seen = { version: Redis::VERSION }
seen[:miss] = client.get("stock:1")
seen[:hit] = client.get("stock:1")
seen[:missing] = client.get("stock:99")

client.set("stock:1", 20)
seen[:counted] = client.decrby("stock:1", 3)
seen[:fieldsAdded] = client.hset("product:1", "name", "Lámpara")
seen[:fieldCounted] = client.hincrby("product:1", "stock", 1)
seen[:product] = client.hgetall("product:1")

client.set("greeting", "hello")
client.hset("session", "user", "ann")
seen[:visits] = client.incr("visits")
seen[:session] = client.hgetall("session")
seen[:mixed] = client.mget("stock:1", "greeting")

begin
  client.decr("stock:3")
rescue Redis::CommandError => e
  seen[:rejected] = e.message
end

replies = client.pipelined do |pipe|
  pipe.set("stock:2", 7)
  pipe.decr("stock:2")
  pipe.incr("visits")
  pipe.hincrby("product:2", "stock", 2)
  pipe.hget("product:2", "name")
  pipe.get("stock:2")
end
seen[:pipeline] = replies.drop(1).map(&:to_s)

puts JSON.generate(seen)

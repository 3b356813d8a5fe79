<?php
// The tour of tour_test.go, with phpredis.

[, $host, $port, $password, $db] = $argv;
$client = new Redis();
$client->connect($host, (int) $port);
if ($password !== '') {
    $client->auth($password);
    $client->select((int) $db);
}

$seen = ['version' => phpversion('redis')];
$seen['miss'] = $client->get('stock:1');
$seen['hit'] = $client->get('stock:1');
$missing = $client->get('stock:99');
$seen['missing'] = $missing === false ? $client->getLastError() : $missing;

$client->set('stock:1', 20);
$seen['counted'] = $client->decrBy('stock:1', 3);
$seen['fieldsAdded'] = $client->hSet('product:1', 'name', 'Lámpara');
$seen['fieldCounted'] = $client->hIncrBy('product:1', 'stock', 1);
$seen['product'] = $client->hGetAll('product:1');

$client->set('greeting', 'hello');
$client->hSet('session', 'user', 'ann');
$seen['visits'] = $client->incr('visits');
$seen['session'] = $client->hGetAll('session');
$seen['mixed'] = $client->mGet(['stock:1', 'greeting']);

try {
    $client->decr('stock:3');
} catch (RedisException $error) {
    $seen['rejected'] = $error->getMessage();
}

$replies = $client->pipeline()
    ->set('stock:2', 7)
    ->decr('stock:2')
    ->incr('visits')
    ->hIncrBy('product:2', 'stock', 2)
    ->hGet('product:2', 'name')
    ->get('stock:2')
    ->exec();
$seen['pipeline'] = array_map('strval', array_slice($replies, 1));

echo json_encode($seen, JSON_THROW_ON_ERROR), "\n";

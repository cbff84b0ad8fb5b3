-- Places one order atomically. Returns "+" and a new order, "=" and an existing order, or "-" and a
-- rejection code.
local sale, orders_by_buyer, attempts, queue = unpack(KEYS)
local buyer, quantity, number, millis = unpack(ARGV)

local existing_order = redis.call('HGET', orders_by_buyer, buyer)
if existing_order then return '=' .. existing_order end

local available, opens, closes, limit, price =
  unpack(redis.call('HMGET', sale, 'left', 'opens', 'closes', 'limit', 'price'))
if not available then return '-not_found' end
if millis + 0 < opens + 0 then return '-not_started' end
if millis + 0 >= closes + 0 then return '-ended' end
-- Checked before the rate limit, so that sold-out rejections cause no write.
if available == '0' then return '-sold_out' end

local is_first = redis.call('SET', attempts, 1, 'EX', 5, 'NX')
if not is_first and redis.call('INCR', attempts) > 5 then return '-rate_limited' end
if quantity + 0 > limit + 0 then return '-limit_reached' end
if quantity + 0 > available + 0 then return '-insufficient_stock' end

local order = table.concat({ number, quantity, millis, price }, ',')
redis.call('HINCRBY', sale, 'left', -quantity)
redis.call('HSET', orders_by_buyer, buyer, order)
redis.call('XADD', queue, '*', buyer, order)
return '+' .. order

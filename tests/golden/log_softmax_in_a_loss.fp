fuseplan 1
input x: f32[4, 8]
input t: i64[4, 1]
s = reduce_log_sum_exp(x, [1])
l = sub(x, s)
p = gather(l, t, axis=1)
y = neg(p)
output y

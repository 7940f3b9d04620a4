fuseplan 1
input x: f32[4, 8]
m = reduce_max(x, [-1])
d = sub(x, m)
e = exp(d)
s = reduce_sum(e, [1])
y = div(e, s)
output y

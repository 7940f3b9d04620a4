fuseplan 1
input x: f32[batch, 256]
weight b: f32[256]
s = add(x, b)
e = exp(s)
t = reduce_sum(e, [-1])
y = div(e, t)
output y

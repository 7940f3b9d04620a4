fuseplan 1
input x: f32[4, 8]
input g: f32[4, 8]
p = mul(g, x)
s = reduce_sum(p, [-1])
d = sub(g, s)
y = mul(x, d)
output y

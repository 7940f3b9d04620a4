fuseplan 1
input x: f32[4, 8]
input g: f32[4, 8]
e = exp(x)
s = reduce_sum(g, [-1])
p = mul(e, s)
y = sub(g, p)
output y

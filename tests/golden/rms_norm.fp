fuseplan 1
input x: f32[4, 8]
weight w: f32[8]
q = sqr(x)
v = reduce_mean(q, [-1])
p = add(v, f32(1e-6))
i = rsqrt(p)
n = mul(x, i)
y = mul(w, n)
output y

fuseplan 1
input e: f32[4, 8]
x = mul(e, f32(2.5))
q = sqr(x)
v = reduce_mean(q, [-1])
i = rsqrt(v)
y = mul(x, i)
output y

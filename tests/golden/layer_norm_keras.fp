fuseplan 1
input x: f32[4, 8]
weight w: f32[8]
weight b: f32[8]
m = reduce_mean(x, [-1])
d = sub(x, m)
q = pow(d, f32(2.0))
v = reduce_mean(q, [-1])
p = add(v, f32(1e-5))
i = rsqrt(p)
k = mul(i, w)
a = mul(x, k)
c = mul(m, k)
o = sub(b, c)
y = add(a, o)
output y

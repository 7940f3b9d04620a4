fuseplan 1
input x: f32[4, 8]
input g: f32[4, 8]
weight w: f32[8]
q = sqr(x)
v = reduce_mean(q, [-1])
p = add(v, f32(1e-6))
i = rsqrt(p)
n = mul(x, i)
k = mul(g, w)
kn = mul(k, n)
a = reduce_mean(kn, [-1])
j = mul(n, a)
t = sub(k, j)
y = mul(t, i)
output y

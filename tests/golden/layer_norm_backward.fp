fuseplan 1
input x: f32[4, 8]
input g: f32[4, 8]
weight w: f32[8]
m = reduce_mean(x, [-1])
d = sub(x, m)
q = pow(d, f32(2.0))
v = reduce_mean(q, [-1])
p = add(v, f32(1e-5))
i = rsqrt(p)
n = mul(d, i)
k = mul(g, w)
km = reduce_mean(k, [-1])
kn = mul(k, n)
a = reduce_mean(kn, [-1])
j = mul(n, a)
l = sub(k, km)
t = sub(l, j)
y = mul(t, i)
output y

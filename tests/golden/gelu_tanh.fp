fuseplan 1
input x: f32[4, 8]
c = powi(x, exp=3)
k = mul(c, f32(0.044715))
s = add(x, k)
u = mul(s, f32(0.7978846))
t = tanh(u)
a = add(t, f32(1.0))
h = mul(x, f32(0.5))
y = mul(h, a)
output y

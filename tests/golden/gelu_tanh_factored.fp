fuseplan 1
input x: f32[4, 8]
k = mul(x, f32(0.044715))
q = mul(k, x)
f = add(f32(1.0), q)
s = mul(x, f32(0.7978846))
u = mul(s, f)
t = tanh(u)
a = add(t, f32(1.0))
h = mul(x, f32(0.5))
y = mul(h, a)
output y

fuseplan 1
input x: f32[4, 8]
a = mul(x, f32(1.702))
s = sigmoid(a)
y = mul(x, s)
output y

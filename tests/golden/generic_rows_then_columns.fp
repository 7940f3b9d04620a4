fuseplan 1
input x: f32[64, 64]
a = exp(x)
b = softmax(a)
t = transpose(b)
y = softmax(t)
output y

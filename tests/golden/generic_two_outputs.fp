fuseplan 1
input x: f32[32, 64]
a = exp(x)
b = neg(a)
output a, b

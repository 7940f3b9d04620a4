fuseplan 1
input x: f32[n, 4]
weight w1: f32[4, 4] = [1.0, 0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 3.0, 0.0, 0.0, 0.0, 0.0, 4.0]
weight b1: f32[4] = [1.0, 2.0, 3.0, 4.0]
weight w2: f32[4, 4] = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 2.0, 0.0, 0.0, 3.0, 0.0, 0.0, 4.0, 0.0, 0.0, 0.0]
weight b2: f32[4] = [4.0, 3.0, 2.0, 1.0]
h = call(x, w1, b1, domain="fuseplan", function="matmul_bias_relu") as matmul_bias_relu {
    input x
    input w1
    input b1
    p1 = matmul(x, w1) as MatMul
    s1 = add(p1, b1) as Add
    h = relu(s1) as Relu
    output h
}
y: f32[n, 4] = call(h, w2, b2, domain="fuseplan", function="matmul_bias_relu") as matmul_bias_relu {
    input h
    input w2
    input b2
    p2 = matmul(h, w2) as MatMul
    s2 = add(p2, b2) as Add
    y: f32[n, 4] = relu(s2) as Relu
    output y
}
output y

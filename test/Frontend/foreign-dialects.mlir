// RUN: fpq-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{export with fpq.torch.export, or pass the file through torch-mlir-opt --tm-tensor-bufferize --tm-tensor-to-loops}}
tm_tensor.scan dimension(1) inclusive(true)

// -----
// expected-error @below {{lower it with --stablehlo-legalize-to-linalg}}
stablehlo.constant dense<0.0> : tensor<f32>

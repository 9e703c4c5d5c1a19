// One dense layer. Its weights are a global variable, which starts as zeros.
#define WIDTH 512

// Only an exported variable is in the loader's table.
__attribute__((visibility("protected"))) global float weights[WIDTH][WIDTH];

kernel void layer(global const float *input, global float *output) {
  uint row = __builtin_amdgcn_workgroup_id_x();
  float sum = 0;
  for (int column = 0; column < WIDTH; column++) sum += weights[row][column] * input[column];
  output[row] = sum;
}

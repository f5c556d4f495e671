#include <tensorflow/lite/core/c/c_api.h>
#include <tensorflow/lite/core/c/c_api_experimental.h>
#include <tensorflow/lite/core/c/common.h>

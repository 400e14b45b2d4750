#include "opal/mca/patcher/patcher.h"

MCA_FRAMEWORK(patcher, .help = "Ways to redirect a function, for memory/patcher", .has_components = true);

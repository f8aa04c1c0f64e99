// Drives the console in Chromium: `npm test -- PATH_TO_SHARDFOLD`. All tests share one browser and a few nodes.

import "./vendor.js";
import "./explore.js";
import "./editor.js";
import "./definitions.js";
import "./hostile.js";
import "./security.js";

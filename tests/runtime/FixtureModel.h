#pragma once

enum Mishap { NoMishap, FailedCheck, HugeArena, HugeOutput, EndlessLoop, ForgottenShape };

enum { FixtureWeightOffset = 64 };

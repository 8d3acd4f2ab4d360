#pragma once

enum type {
    TYPE_VOID,
    TYPE_LONG,
    TYPE_STRING,
    TYPE_STAT,
};

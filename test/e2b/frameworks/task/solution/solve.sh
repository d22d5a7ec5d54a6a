#!/bin/sh
jq --slurp add numbers.txt >sum.txt

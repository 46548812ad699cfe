#!/usr/bin/env node
console.log('installed');

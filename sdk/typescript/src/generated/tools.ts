// Generated from sdk/tools.json by `make generate`. Do not edit.

export const definitions = [
  {
    "name": "execute_python",
    "description": "Run Python in a lasting Jupyter kernel. Variables and imports stay between calls. Returns what it prints, its last value and its plots.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "code": {
          "description": "The source.",
          "type": "string"
        },
        "language": {
          "description": "python by default, or javascript, typescript or bash.",
          "type": "string"
        },
        "timeout": {
          "description": "Seconds until it is interrupted.",
          "type": "number"
        },
        "context": {
          "description": "A name, to use a separate set of variables.",
          "type": "string"
        },
        "fork_from": {
          "description": "Begin that new context with a copy of this one's Python variables, to try something without changing them. Files are shared. The usual context is: default",
          "type": "string"
        }
      },
      "required": [
        "code"
      ],
      "additionalProperties": false
    }
  },
  {
    "name": "run_shell",
    "description": "Run a bash command, with no input. Returns its output and exit code. The shell keeps its directory and variables between calls, but cd does not move the other tools.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "command": {
          "description": "The command line.",
          "type": "string"
        },
        "timeout": {
          "description": "Seconds until it is killed. In the background, seconds to wait for it to listen.",
          "type": "number"
        },
        "background": {
          "description": "Leave it running, as a server must be. Returns its first output, ports and id.",
          "type": "boolean"
        },
        "session": {
          "description": "A name, to use a separate shell.",
          "type": "string"
        }
      },
      "required": [
        "command"
      ],
      "additionalProperties": false
    }
  },
  {
    "name": "write_file",
    "description": "Write a text file, replacing it if it exists. Makes missing directories.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "path": {
          "description": "An absolute path, or one relative to the working directory, such as notes.txt.",
          "type": "string"
        },
        "content": {
          "description": "The whole text.",
          "type": "string"
        }
      },
      "required": [
        "path",
        "content"
      ],
      "additionalProperties": false
    }
  },
  {
    "name": "read_file",
    "description": "Read a text file, or a PNG, JPEG, GIF or WebP image.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "path": {
          "description": "An absolute path, or one relative to the working directory, such as notes.txt.",
          "type": "string"
        },
        "start_line": {
          "description": "The first line to read, from 1.",
          "type": "integer"
        },
        "end_line": {
          "description": "The last line to read.",
          "type": "integer"
        },
        "start_byte": {
          "description": "Where to go on in a line that was cut.",
          "type": "integer"
        }
      },
      "required": [
        "path"
      ],
      "additionalProperties": false
    }
  },
  {
    "name": "edit_file",
    "description": "Replace a piece of a text file. It must match exactly, white space included, and only once unless replace_all is set.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "path": {
          "description": "An absolute path, or one relative to the working directory, such as notes.txt.",
          "type": "string"
        },
        "old_text": {
          "description": "The text to find.",
          "type": "string"
        },
        "new_text": {
          "description": "The text to put in its place.",
          "type": "string"
        },
        "replace_all": {
          "description": "Replace it wherever it stands.",
          "type": "boolean"
        }
      },
      "required": [
        "path",
        "old_text",
        "new_text"
      ],
      "additionalProperties": false
    }
  },
  {
    "name": "list_files",
    "description": "List a directory, with the sizes of its files.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "path": {
          "description": "An absolute path, or one relative to the working directory, which is the default.",
          "type": "string"
        },
        "recursive": {
          "description": "List its subdirectories too. Large ones are only counted.",
          "type": "boolean"
        }
      },
      "required": [],
      "additionalProperties": false
    }
  },
  {
    "name": "search_files",
    "description": "Find lines in files by pattern, or files by glob. Gives path:line:text.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "pattern": {
          "description": "A regular expression. Begin with (?i) to ignore case.",
          "type": "string"
        },
        "glob": {
          "description": "Which files, such as *.py or src/**/*.{js,ts}.",
          "type": "string"
        },
        "path": {
          "description": "An absolute path, or one relative to the working directory, which is the default.",
          "type": "string"
        },
        "all": {
          "description": "Include binary files, .git, .venv, node_modules and the like.",
          "type": "boolean"
        }
      },
      "required": [],
      "additionalProperties": false
    }
  },
  {
    "name": "check_background",
    "description": "Read what a background command has printed since you last looked, or stop it.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "id": {
          "description": "The id that run_shell gave.",
          "type": "string"
        },
        "timeout": {
          "description": "Seconds to wait for it to end.",
          "type": "number"
        },
        "stop": {
          "description": "Kill it.",
          "type": "boolean"
        }
      },
      "required": [
        "id"
      ],
      "additionalProperties": false
    }
  }
] as const;

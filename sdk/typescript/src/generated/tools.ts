// Generated from sdk/tools.json by `make generate`. Do not edit.

export const definitions = [
  {
    "name": "execute_python",
    "description": "Run Python in a lasting Jupyter kernel. Variables and imports stay between calls. Returns what it prints, its last value and its plots.",
    "inputSchema": {
      "type": "object",
      "properties": {
        "code": {
          "description": "Python source.",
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
    "description": "Run a bash command in the working directory, with no input. Each call is a new shell, unless it names a session. Returns its output and exit code.",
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
          "description": "Leave it running, as a server must be. Returns its first output and its ports.",
          "type": "boolean"
        },
        "session": {
          "description": "A name, such as main. Calls with one name share a shell, which keeps its directory, variables and activated venv.",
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
          "description": "List its subdirectories too.",
          "type": "boolean"
        }
      },
      "required": [],
      "additionalProperties": false
    }
  }
] as const;

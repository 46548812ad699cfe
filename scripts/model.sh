# shellcheck shell=bash
# Serves a small real model on loopback. Source it at the top of the repository.
#
# provide_model installs Ollama and the model into .cache/model the first time,
# and exports the variables that point the agents at it. stop_model undoes it.

readonly ollama_version=0.24.0 model_source=HuggingFaceTB/SmolLM2-1.7B-Instruct model_name=smollm2-1.7b
readonly model_dir=$PWD/.cache/model
model_pid=''

# Ollama keeps a key pair in its user's home.
ollama() { HOME=$model_dir OLLAMA_MODELS=$model_dir/store "$model_dir/ollama/bin/ollama" "$@"; }

start_ollama() {
	local port deadline=$((SECONDS + 60))
	port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
	export OLLAMA_HOST=127.0.0.1:$port
	HOME=$model_dir OLLAMA_MODELS=$model_dir/store OLLAMA_NO_CLOUD=1 OLLAMA_CONTEXT_LENGTH=4096 OLLAMA_KEEP_ALIVE=1h OLLAMA_FLASH_ATTENTION=0 \
		"$model_dir/ollama/bin/ollama" serve </dev/null >"$model_dir/log" 2>&1 &
	model_pid=$!
	until ollama list >/dev/null 2>&1; do
		if ((SECONDS > deadline)) || ! kill -0 "$model_pid" 2>/dev/null; then
			tail -n 20 "$model_dir/log" >&2
			echo "Ollama did not start." >&2
			return 1
		fi
		sleep 0.2
	done
}

# The publisher's own weights are quantised here, so that no third party's copy is trusted.
import_weights() {
	local file weights=$model_dir/weights
	echo "Downloading $model_source (3.4 GB) and quantising it"
	mkdir -p "$weights"
	for file in {config,generation_config,tokenizer,tokenizer_config,special_tokens_map}.json model.safetensors; do
		[[ -s $weights/$file ]] && continue
		curl -fsSL --retry 3 -o "$weights/partial" "${HF_ENDPOINT:-https://huggingface.co}/$model_source/resolve/main/$file"
		mv "$weights/partial" "$weights/$file"
	done
	echo "FROM $weights" >"$model_dir/Modelfile"
	ollama create --quantize q4_K_M --file "$model_dir/Modelfile" "$model_name-weights" >/dev/null 2>"$model_dir/create.log"
	rm -r "$weights"
}

provide_model() {
	mkdir -p "$model_dir"
	[[ -x $model_dir/ollama/bin/ollama ]] ||
		micromamba create -y -q -p "$model_dir/ollama" -c conda-forge "ollama=$ollama_version=cpu*"
	start_ollama
	ollama show "$model_name-weights" >/dev/null 2>&1 || import_weights
	ollama create --file scripts/model.Modelfile "$model_name" >/dev/null 2>"$model_dir/create.log"
	export LLM_PROVIDER=ollama LLM_MODEL=$model_name LLM_TEMPERATURE=0
	# At that temperature a small model can repeat itself until it is cut off.
	export LLM_REPLY_TOKENS=512
}

stop_model() {
	[[ -n $model_pid ]] || return 0
	kill "$model_pid" 2>/dev/null || true
	wait "$model_pid" || true
	model_pid=''
}
